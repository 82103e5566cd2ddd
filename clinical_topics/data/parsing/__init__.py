"""Parse column names and cell values: ids, numbers, times, labels, covariates and markup."""
