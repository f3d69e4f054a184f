# The p values of edgeR, limma-voom and limma, set up as diffcyt's documentation describes, for many small studies.
# Arguments: a CSV of study, feature, sample, condition, count, total and value; a CSV to write; "counts" or "medians".
suppressMessages({library(edgeR); library(limma)})
arguments <- commandArgs(trailingOnly = TRUE)
rows <- read.csv(arguments[1])

test <- function(study) {
  wide <- function(column) matrix(study[[column]], ncol = max(study$sample) + 1, byrow = TRUE)
  design <- model.matrix(~ wide("condition")[1, ])
  if (arguments[3] == "medians") {
    kept <- rowMeans(wide("count") >= 3) >= 0.5
    weights <- pmax(wide("count"), 1e-6)
    fit <- eBayes(lmFit(wide("value")[kept, ], design, weights = weights[kept, ]), trend = TRUE)
    return(data.frame(limma = replace(rep(NA, length(kept)), kept, fit$p.value[, 2])))
  }
  kept <- rowSums(wide("count")) >= 5 # edgeR estimates no dispersion below this
  counts <- DGEList(wide("count")[kept, ], lib.size = wide("total")[1, ])
  counts <- estimateDisp(counts, design, trend.method = "none")
  found <- data.frame(edgeR = rep(NA, length(kept)), voom = NA)
  found$edgeR[kept] <- glmLRT(glmFit(counts, design))$table$PValue
  found$voom[kept] <- eBayes(lmFit(voom(counts, design), design))$p.value[, 2]
  found
}
write.csv(do.call(rbind, lapply(split(rows, rows$study), test)), arguments[2], row.names = FALSE)
