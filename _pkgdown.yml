destination: site
template:
  bootstrap: 5
news:
  cran_dates: false

reference:
  - title: Fitting
    contents: [fastgam, fastgam_control, fastgam_shards, gpu_info]
  - title: After the fit
    contents:
      - summary.fastgam
      - predict.fastgam
      - vcov.fastgam
      - fastgam_covariance
      - cubature_covariance
      - fastgam_check
      - fastgam_concurvity
      - fastgam_rowless
  - title: Families
    contents: [custom_family, marginal_slope, pirls_rows]
  - title: The sphere
    contents: [smooth.construct.sphere.smooth.spec, sphere_kernel]
  - title: Linear algebra
    contents: [penalized_solve, sparse_qr, row_hessian, pcg_solve, total_covariance]

articles:
  - title: Starting out
    navbar: ~
    contents: [fastgam, from-mgcv]
  - title: Beyond mgcv
    navbar: Beyond mgcv
    contents: [custom-families, marginal-slope, sphere, cubature, shards]
