site_name: batchsched
site_description: A pure-Python core for batch and GPU scheduling
theme:
  name: readthedocs
  highlightjs: false
exclude_docs: operators/*.conf
markdown_extensions:
  - toc:
      permalink: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            inherited_members: true
            filters: ["!^_"]
            merge_init_into_class: true
            show_bases: false
            show_source: false
            show_root_toc_entry: false
            show_signature_annotations: true
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Concepts: index.md
  - glossary.md
  - Using it:
      - embedding.md
      - operators.md
      - planning.md
      - simulation.md
      - coming-from-volcano.md
  - Policies:
      - plugins.md
      - topology.md
      - shared-gpus.md
      - devices-and-volumes.md
      - reservations.md
      - production.md
      - queue-options.md
  - Extending it:
      - writing-plugins.md
      - testing.md
  - Reference:
      - guarantees.md
      - cli.md
      - input.md
      - snapshots.md
      - api.md
      - performance.md
  - The project:
      - architecture.md
      - contributing.md
