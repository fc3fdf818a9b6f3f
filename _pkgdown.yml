destination: site
template:
  bootstrap: 5

reference:
  - title: Fitting
    contents: [fastgam, fastgam_control, fastgam_shards, gpu_info]
  - title: After the fit
    contents:
      - predict.fastgam
      - vcov.fastgam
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
