"""Times gamfit's flexible marginal-slope fit on the data that joint.R writes.

timeout 1200 python joint-gamfit.py FILE [ROWS]
"""

import sys
import time

import gamfit
import pandas

data = pandas.read_csv(sys.argv[1], nrows=int(sys.argv[2]) if len(sys.argv) > 2 else None)
started = time.time()
gamfit.fit(
    data,
    "y ~ s(age, k=14) + linkwiggle(internal_knots=6)",
    slope_formula="s(pc1, k=12) + linkwiggle(internal_knots=8)",
    family="bernoulli-marginal-slope",
    z_column="prs",
)
print(f"gamfit {gamfit.__version__} on {len(data)} rows: {time.time() - started:.1f} s")
