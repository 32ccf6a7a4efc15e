.PHONY: bench

# Needs Linux, micromamba and about 3 GB of disk. The programs go to ADOPTGATE_RIG, or to .rig.
# `make bench ONLY="calls scale"` runs some of the sections.
bench: $(VENV)/.dev
	PYTHON=$(PYTHON) bash bench/install.sh
	$(BIN)/python -m bench $(ONLY)
