functions {
  // A prior is its degrees of freedom (0: normal), location and scale (0: flat).
  real prior_lpdf(vector x, data array[] real p) {
    if (p[3] == 0) return 0;
    if (p[1] == 0) return normal_lupdf(x | p[2], p[3]);
    return student_t_lupdf(x | p[1], p[2], p[3]);
  }
}
data {
  int N, K, intercepts;
  matrix[N, K] X;
  vector[N] y;
  array[3] real slope_prior, intercept_prior, sigma_prior;
}
parameters {
  vector[K] beta;
  vector[intercepts] alpha;
  real<lower=0> sigma;
}
model {
  beta ~ prior(slope_prior);
  alpha ~ prior(intercept_prior);
  [sigma]' ~ prior(sigma_prior);
  y ~ normal_id_glm(X, sum(alpha), beta, sigma);
}
