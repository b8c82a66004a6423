# Arguments: a CSV file and the number of threads. Prints the seconds, the estimates, and their clustered errors.
arguments <- commandArgs(trailingOnly = TRUE)
suppressMessages(library(fixest))
panel <- read.csv(arguments[1], colClasses = rep(c("integer", "numeric"), c(3, 6)))
run <- function() {
  feols(y ~ x0 + x1 + x2 + x3 + x4 | worker + firm + year, panel, cluster = ~firm, fixef.tol = 1e-8,
        nthreads = as.integer(arguments[2]), notes = FALSE)
}
invisible(run())
start <- Sys.time()
fit <- run()
seconds <- as.numeric(Sys.time() - start, units = "secs")
for (values in list(seconds, coef(fit), se(fit))) cat(sprintf("%.17g", values), "\n")
