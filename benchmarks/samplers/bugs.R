# Runs model.bug on inputs.R, once for each line "draws tune seed" on standard input.
# Arguments: the package (rjags or nimble), then the watched variables.

arguments <- commandArgs(trailingOnly = TRUE)
package <- arguments[1]
watched <- arguments[-1]

reply <- function(value) {
  cat("\nreply:", value, "\n")
  flush(stdout())
}

cpu_time <- function(expression) sum(system.time(expression)[c("user.self", "sys.self")])

# Each runner returns the CPU time, and for each watched variable an array with the draw last.
run_jags <- function(draws, tune, seed) {
  generator <- list(.RNG.name = "base::Mersenne-Twister", .RNG.seed = seed)
  model <- jags.model("model.bug", data, c(start, generator), n.adapt = 0, quiet = TRUE)
  seconds <- cpu_time({
    update(model, tune, progress.bar = "none")
    adapt(model, 0, end.adaptation = TRUE)
    samples <- jags.samples(model, watched, draws, progress.bar = "none")
  })
  without_chain <- function(x) array(x, head(dim(x), -1))
  list(seconds = seconds, arrays = lapply(samples[watched], without_chain))
}

compiled <- NULL
run_nimble <- function(draws, tune, seed) {
  if (is.null(compiled)) {
    model <- readBUGSmodel("model.bug", data, start, dir = getwd())
    compiled <<- compileNimble(model = model, mcmc = buildMCMC(model, monitors = watched))
  }
  set.seed(seed)
  compiled$model$setInits(start)
  compiled$model$calculate()
  seconds <- cpu_time(compiled$mcmc$run(tune + draws, nburnin = tune, progressBar = FALSE))
  samples <- as.matrix(compiled$mcmc$mvSamples)
  variable <- sub("\\[.*", "", colnames(samples))
  as_array <- function(name) {
    values <- compiled$model[[name]]
    shape <- if (is.null(dim(values))) length(values) else dim(values)
    array(t(samples[, variable == name]), c(shape, draws))
  }
  list(seconds = seconds, arrays = lapply(watched, as_array))
}

# A column per draw, with each variable's elements in NumPy's order.
as_columns <- function(x) {
  axes <- length(dim(x))
  matrix(aperm(x, c((axes - 1):1, axes)), ncol = dim(x)[axes])
}

if (!suppressMessages(suppressWarnings(require(package, character.only = TRUE)))) {
  reply("missing")
  quit()
}
source("inputs.R")
if (package == "rjags") {
  load.module("glm", quiet = TRUE)
  load.module("dic", quiet = TRUE)  # for the deviance
  run <- run_jags
  reply(format(jags.version()))
} else {
  nimbleOptions(verbose = FALSE)
  run <- run_nimble
  reply(format(packageVersion("nimble")))
}

requests <- file("stdin", "r")
while (length(request <- scan(requests, nlines = 1, quiet = TRUE))) {
  result <- run(request[1], request[2], request[3])
  writeBin(c(do.call(rbind, lapply(result$arrays, as_columns))), "draws.bin")
  reply(result$seconds)
}
