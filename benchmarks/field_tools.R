# The R side of field_tools.py. It writes the public tables into a folder, and prints its results.
suppressMessages({library(metafor); library(NADA); library(jsonlite)})
setwd(commandArgs(TRUE)[1])
found <- list()
note <- function(case, quantity, estimate, error) {
  found[[length(found) + 1]] <<- list(case = case, quantity = quantity,
    estimate = as.numeric(estimate), error = as.numeric(error))
}

bcg <- escalc("RR", ai = tpos, bi = tneg, ci = cpos, di = cneg, data = metadat::dat.bcg)
write.csv(with(bcg, data.frame(trial = paste(author, year), log_rr = yi, log_rr_err = sqrt(vi))),
  "bcg.csv", row.names = FALSE)
fit <- rma(yi, vi, data = bcg)
note("bcg", "mean", fit$b, fit$se)
note("bcg", "tau", sqrt(fit$tau2), fit$se.tau2 / (2 * sqrt(fit$tau2)))

data(ShePyrene)
with(ShePyrene, write.csv(data.frame(pyrene = Pyrene, pyrene_lim = 1 * PyreneCen), "pyrene.csv",
  row.names = FALSE))
data(CuZn)
copper <- na.omit(CuZn[c("Cu", "CuCen")])
write.csv(data.frame(copper = copper$Cu, copper_lim = 1 * copper$CuCen), "copper.csv",
  row.names = FALSE)
for (case in c("pyrene", "copper")) {
  table <- read.csv(paste0(case, ".csv"))
  fit <- cenmle(table[[1]], table[[2]] == 1)
  note(case, "mean", mean(fit)[1], mean(fit)[2])
  note(case, "median", median(fit), median(fit) * sqrt(fit@survreg$var[1, 1]))
}

# A line by maximum likelihood, with both true coordinates normal: linmix's model with one Gaussian.
line <- read.csv("line.csv")
long <- with(line, data.frame(value = c(x, y), variance = c(x_err, y_err)^2,
  axis = rep(c("x", "y"), each = nrow(line)), point = seq_len(nrow(line))))
fit <- rma.mv(value, variance, mods = ~ axis - 1, random = ~ axis | point, struct = "UN",
  data = long, method = "ML", cvvc = "varcov")
slope <- tail(matreg(y = 2, x = 1, R = fit$G, cov = TRUE, V = fit$vvc)$tab, 1)
note("line", "slope", slope$beta, slope$se)
scatter <- sqrt(fit$G[2, 2] - slope$beta * fit$G[1, 2])
gradient <- c(slope$beta^2, -2 * slope$beta, 1) / (2 * scatter)
note("line", "scatter", scatter, sqrt(gradient %*% fit$vvc %*% gradient))

for (file in Sys.glob("hospitals*.csv")) {
  fit <- with(read.csv(file), rma(x, sei = x_err))
  note(sub(".csv", "", file), "mean", fit$b, fit$se)
}

versions <- sapply(c("base", "metafor", "metadat", "NADA"), packageDescription, fields = "Version")
cat(toJSON(list(versions = as.list(versions), found = found), auto_unbox = TRUE, digits = 8))
