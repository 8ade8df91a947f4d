site_name: clfast
strict: true
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warn_unknown_params: false, warnings: false}
            extensions: [scripts/griffe_extension.py]
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            show_bases: false
            show_root_heading: true
            show_source: false
nav:
  - Start: [index.md, installing.md, tutorial.md, choosing.md, differences.md]
  - Files: [command-line.md, workflows.md, labelling.md, batch.md, distributed.md, model-files.md]
  - Texts: [text-classifier.md, transfer.md, vectorizers.md, text-networks.md]
  - Estimators: [linear-models.md, classifiers.md, neural-networks.md, trees.md, semi-supervised.md, active-learning.md, clustering.md, decomposition.md, reinforcement.md]
  - Sentences: [tagging.md, alignment.md, grammars.md, sentence-files.md]
  - Evaluation: [evaluation.md, model-selection.md, performance.md, results.md]
  - Reference: [api.md, architecture.md]
