site_name: Markova
strict: true
use_directory_urls: false
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: null
            inherited_members: false
            separate_signature: true
            merge_init_into_class: true
            show_root_toc_entry: false
            show_root_heading: true
            show_root_full_path: false
            heading_level: 3
            filters: ["!^_"]
            show_source: false
            show_bases: false
nav:
  - index.md
  - Manual:
      [models.md, data.md, fitting.md, families.md, structures.md, large-data.md, many-models.md, ecosystem.md,
       command-line.md, model-file.md, plots.md]
  - Tutorials:
      [tutorials/markets.md, tutorials/genome.md, tutorials/tagging.md, tutorials/movement.md, tutorials/covariates.md,
       tutorials/regressions.md, tutorials/durations.md, tutorials/continuous-time.md]
  - Look up: [reference.md, formulas.md, benchmarks.md]
  - Inside: [code-map.md, internals.md]
