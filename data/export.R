# Writes the data files again from the R packages that distribute them. From the project's root:
#   Rscript data/export.R nimble
#   Rscript data/export.R multtest

bugs_data <- function(file) {
  values <- new.env()
  sys.source(system.file("classic-bugs", file, package = "nimble", mustWork = TRUE), values)
  values
}

write_csv <- function(table, file) write.csv(table, file, row.names = FALSE, quote = FALSE)

export_nimble <- function() {
  with(bugs_data("vol1/rats/rats-data.R"), write_csv(
    data.frame(rat = rep(1:N, each = length(x)), day = x, weight = c(t(Y))), "data/rats.csv"
  ))
  with(bugs_data("vol1/seeds/seeds-data.R"), write_csv(
    data.frame(germinated = r, total = n, seed = x1, extract = x2), "benchmarks/data/seeds.csv"
  ))
  with(bugs_data("other/dipper/dipper-data.R"), write_csv(
    data.frame(occasion = replace(y, is.na(y), 0)), "benchmarks/data/dipper.csv"
  ))
}

export_multtest <- function() {
  data(golub, package = "multtest", envir = environment())
  dimnames(golub) <- list(golub.gnames[, 3], paste0("patient", seq_len(ncol(golub))))
  write.table(golub[, golub.cl == 0], "data/golub_all.txt", quote = FALSE)
  write.table(golub[, golub.cl == 1], "data/golub_aml.txt", quote = FALSE)
}

switch(commandArgs(trailingOnly = TRUE), nimble = export_nimble(), multtest = export_multtest())
