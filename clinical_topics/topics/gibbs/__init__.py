"""LDA and hierarchical LDA, fitted by collapsed Gibbs sampling."""
