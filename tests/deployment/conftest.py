# `make test-collector` runs that folder, so that `make test` needs no Go.
collect_ignore = ["collector"]
