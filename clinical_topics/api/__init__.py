"""One function per command, with the command's options. `clinical_topics` exports each of them."""
