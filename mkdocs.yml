# `make docs` builds the manual into build/site.
site_name: Auricle
docs_dir: build/manual
site_dir: build/site
use_directory_urls: false  # so that it opens from a disk
theme:
  name: readthedocs
  highlightjs: false  # it would come from the network
  navigation_depth: 2
extra_css: [docs/site.css]
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Home: README.md
  - Tutorials:
      - docs/tutorial.md
      - docs/tutorial-sounds.md
      - docs/python.md
      - docs/glossary.md
  - Data:
      - docs/data.md
      - docs/cleaning.md
      - docs/annotations.md
      - docs/shards.md
      - sample_corpus/README.md
  - Recipes:
      - recipes/wav2vec/README.md
      - recipes/bestrq/README.md
      - recipes/hubert/README.md
      - recipes/ctc/README.md
      - recipes/classifier/README.md
      - recipes/audio_llm/README.md
      - recipes/diffusion/README.md
      - recipes/rewrite/README.md
  - Methods:
      - docs/encoders.md
      - docs/language-models.md
      - docs/self-training.md
      - docs/alignment.md
      - docs/speakers.md
      - docs/sharing.md
      - docs/searching.md
      - docs/counting.md
  - Running:
      - docs/options.md
      - docs/sweeps.md
      - docs/systems.md
      - docs/doctor.md
      - docs/clusters.md
      - docs/performance.md
      - docs/troubleshooting.md
  - Options and commands:
      - docs/reference/options.md
      - docs/reference/commands.md
      - docs/reference/wav2vec.md
      - docs/reference/bestrq.md
      - docs/reference/hubert.md
      - docs/reference/ctc.md
      - docs/reference/classifier.md
      - docs/reference/audio_llm.md
      - docs/reference/diffusion.md
      - docs/reference/rewrite.md
  - Python API:
      - docs/reference/api.md
      - docs/reference/api-inference.md
      - docs/reference/api-data.md
      - docs/reference/api-data-annotations.md
      - docs/reference/api-encoders.md
      - docs/reference/api-export.md
      - docs/reference/api-export-onnx.md
      - docs/reference/api-export-tflite.md
      - docs/reference/api-files.md
      - docs/reference/api-nn.md
      - docs/reference/api-reporting.md
      - docs/reference/api-run.md
      - docs/reference/api-speakers.md
      - docs/reference/api-text.md
      - docs/reference/api-training.md
  - Developing:
      - docs/writing-a-recipe.md
      - docs/architecture.md
      - CONTRIBUTING.md
      - CHANGELOG.md
