.PHONY: test-real

# Needs Linux, micromamba and about 4 GB of disk. The programs go to ADOPTGATE_RIG, or to .rig.
test-real: $(VENV)/.dev
	PYTHON=$(PYTHON) bash tests/real/install.sh
	$(BIN)/pytest -m real -q
