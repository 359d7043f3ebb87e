# They load the program into the running kernel, so they need root.
blkkin = dependency('blkkin')
capture = '../../libblkkin/test'
support = static_library('support', 'service.c', capture / 'capture.c', capture / 'decode.c',
  include_directories: [capture, '..' / protocol],
  dependencies: blkkin,
  build_by_default: false,
)

foreach name : ['block', 'bursts', 'calls', 'dropped', 'off_cpu', 'spans']
  program = executable(name, name + '.c',
    include_directories: capture,
    link_whole: support,
    dependencies: [blkkin, dependency('threads')],
    export_dynamic: true,
    build_by_default: false,
  )
  # Beside another program on the same tracepoints, detaching takes long enough to miss a burst.
  test(name, program,
    env: {'LOADER': loader.full_path()},
    depends: loader,
    is_parallel: name != 'bursts',
  )
endforeach

test('refusals', find_program('refusals.sh'), args: loader)
