RUN := scripts/in-env
export QUESTION PROVIDER MODEL BASE_URL

.PHONY: demo test test-live test-desktop bench screenshots lint format env

demo: env  ## Build the sample town's scene; QUESTION="..." also asks a model
	@$(RUN) python scripts/demo.py

test: env
	$(RUN) pytest -n auto --dist loadfile

test-live: env  ## Asks a real local model; downloads 4 GB
	tests/live/with-ollama $(RUN) pytest -m live -s

test-desktop: env  ## Drives real QGIS on a virtual screen; needs Xvfb
	$(RUN) pytest -m desktop

bench: env  ## ONLY="words" picks some of the benchmarks
	$(RUN) python benchmarks/run.py $(ONLY)

screenshots: env
	PICTURES=.build/pictures scripts/in-desktop scripts/screenshots.py
	cp .build/pictures/answer.png docs/dock.png

lint: env
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	MYPYPATH=.build/plugins $(RUN) mypy -p spatialllm

format: env
	$(RUN) ruff format .
	$(RUN) ruff check --fix .

env: .build/env/.ready

.build/env/.ready: environment.yml
	scripts/build-env
