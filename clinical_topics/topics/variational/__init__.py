"""Topic models trained as variational autoencoders: GSM, ETM, HNTM, TSNTM, SawETM and WHAI."""
