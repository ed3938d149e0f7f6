# Short names for tools/tasks.py, which needs no make.
PYTHON ?= python3

# The folder goes through the environment unexpanded, so that any character in its name is safe.
export AURICLE_DEMO_DATA := $(value DATA)
unexport DATA

.PHONY: demo install test test-slow lint docs

demo:
	@$(PYTHON) tools/tasks.py demo $${AURICLE_DEMO_DATA:+"--data_folder=$$AURICLE_DEMO_DATA"}

install test test-slow lint docs:
	$(PYTHON) tools/tasks.py $@
