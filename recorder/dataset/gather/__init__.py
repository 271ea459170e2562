"""`merge --into`: adds the takes that a dataset lacks, and follows what is later said of them."""
