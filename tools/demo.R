library(fastgam)

if (requireNamespace("nycflights13", quietly = TRUE)) {
  cat("Which of the 2013 flights from New York arrived over 15 minutes late?\n")
  data <- transform(
    nycflights13::flights,
    late = arr_delay > 15,
    departure = hour + minute / 60,
    day = as.POSIXlt(time_hour)$yday + 1
  )
  formula <- late ~ carrier +
    origin +
    s(departure, k = 20) +
    s(day, bs = "cr", k = 60) +
    s(distance)
  family <- binomial()
} else {
  cat("How did ozone in New York depend on the weather in 1973?\n")
  data <- airquality
  formula <- Ozone ~ s(Solar.R) + s(Wind) + s(Temp)
  family <- Gamma("log")
}

seconds <- system.time(fit <- fastgam(formula, family, data))[["elapsed"]]
print(summary(fit))
cat(sprintf("\nFitted %d rows in %.2f s on device \"%s\".\n", nobs(fit), seconds, fit$device))

png("fastgam-demo.png", 1500, 500, res = 130)
par(mfrow = c(1, 3))
plot(fit, shade = TRUE, scale = 0)
invisible(dev.off())
cat("Wrote fastgam-demo.png.\n")
