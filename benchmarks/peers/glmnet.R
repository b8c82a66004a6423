# Arguments: a folder of raw doubles, the l1 ratio, whether to standardise, the number of jobs, and the family.
# With no lambdas, glmnet makes its own grid.
# Prints the seconds, the chosen place on the grid and its error; then the coefficients.
arguments <- commandArgs(trailingOnly = TRUE)
jobs <- as.integer(arguments[4])
suppressMessages(library(glmnet))
if (jobs > 1) doMC::registerDoMC(jobs)

doubles <- function(name) {
  path <- file.path(arguments[1], name)
  readBin(path, "double", file.size(path) / 8)
}
shape <- doubles("shape")
x <- doubles("x")
if (length(doubles("p"))) {
  x <- sparseMatrix(i = doubles("i"), p = doubles("p"), x = x, dims = shape, index1 = FALSE)
} else {
  dim(x) <- shape
}
y <- doubles("y")
folds <- doubles("folds")
lambda <- doubles("lambda")
if (!length(lambda)) lambda <- NULL

validate <- function(x, y, folds) {
  cv.glmnet(x, y, foldid = folds, lambda = lambda, alpha = as.numeric(arguments[2]),
            standardize = arguments[3] == "1", parallel = jobs > 1, family = arguments[5])
}

# A tiny fit loads the code and fills R's method caches.
tiny <- matrix(rnorm(500), 100)
invisible(validate(if (is.matrix(x)) tiny else Matrix(tiny, sparse = TRUE), rep(0:1, each = 50), rep(1:10, 10)))
invisible(gc())
start <- Sys.time()
fit <- validate(x, y, folds)
seconds <- as.numeric(Sys.time() - start, units = "secs")

cat(sprintf("%.17g", c(seconds, which.min(abs((if (is.null(lambda)) fit$lambda else lambda) - fit$lambda.min)), min(fit$cvm))), "\n")
cat(sprintf("%.17g", unlist(lapply(c(coef(fit, s = "lambda.min")), as.vector))), "\n")
