# One header per layer, so that a new stage rebuilds only the files of its layer.
stage_files = []
stage_headers = []
foreach layer : layers
  file = files(meson.project_source_root() / 'stages' / layer + '.toml')
  stage_files += file
  stage_headers += custom_target(layer + '.h',
    input: file,
    output: layer + '.h',
    command: [python, catalogue, 'constants', '@INPUT@'],
    capture: true,
    install: true,
    install_dir: get_option('includedir') / 'blkkin/stages',
  )
endforeach
