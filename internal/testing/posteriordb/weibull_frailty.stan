data {
  int J, K, N_seen, N_censored;
  vector[N_seen] t_seen;
  vector[N_censored] t_censored;
  vector[N_seen * K] x_seen;
  vector[N_censored * K] x_censored;
  array[N_seen] int centre_seen;
  array[N_censored] int centre_censored;
}
transformed data {
  matrix[N_seen, K] X_seen = to_matrix(x_seen, K, N_seen)';
  matrix[N_censored, K] X_censored = to_matrix(x_censored, K, N_censored)';
}
parameters {
  real<lower=0> shape;
  real mu;
  vector[K] beta;
  real<lower=0> tau;
  vector[J] z;
}
model {
  vector[J] level = mu + tau * z;
  t_seen ~ weibull(shape, exp((X_seen * beta + level[centre_seen]) * (-1 / shape)));
  target += weibull_lccdf(t_censored | shape, exp((X_censored * beta + level[centre_censored]) * (-1 / shape)));
  shape ~ lognormal(0, 1);
  mu ~ normal(0, 5);
  beta ~ std_normal();
  tau ~ std_normal();
  z ~ std_normal();
}
