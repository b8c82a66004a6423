# Arguments: a CSV file and a formula.
# Prints the coefficients, their standard errors, and then the residual SD and R squared. A dropped term is NA.
arguments <- commandArgs(trailingOnly = TRUE)
fit <- lm(as.formula(arguments[2]), read.csv(arguments[1]))
described <- summary(fit)
for (values in list(coef(fit), sqrt(diag(vcov(fit))), c(described$sigma, described$r.squared))) {
  cat(sprintf("%.17g", values), "\n")
}
