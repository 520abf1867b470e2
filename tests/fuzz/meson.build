if cc.get_id() != 'clang' or get_option('b_sanitize') == 'none'
  subdir_done()
endif

reader_seeds = [meson.current_source_dir() / 'seeds/stacks.txt']
converted_seeds = []
foreach format : ['speedscope', 'pprof']
  converted_seeds += custom_target(
    'seed-' + format,
    input: reader_seeds[0],
    output: 'seed.' + format,
    command: [st_spyctl, 'convert', '@INPUT@', '-f', format, '-o', '@OUTPUT@'],
    build_by_default: true,
  )
  reader_seeds += converted_seeds[-1].full_path()
endforeach
detailed_seed = meson.current_source_dir() / 'seeds/details.speedscope.json'
converted_seeds += custom_target(
  'seed-details',
  input: detailed_seed,
  output: 'details.pprof',
  command: [st_spyctl, 'convert', '@INPUT@', '--detail', 'all', '-f', 'pprof', '-o', '@OUTPUT@'],
  build_by_default: true,
)
reader_seeds += [meson.current_source_dir() / 'seeds/details.txt', detailed_seed, converted_seeds[-1].full_path()]

source_seeds = []
foreach seed : ['arms', 'cases', 'full-block', 'loops']
  source_seeds += meson.current_source_dir() / 'seeds/source' / seed
endforeach

# The code under test is compiled again, with the coverage that guides the fuzzer.
names_sources = files('check_frames.c', '../../cog/names.c', '../../util/text.c')
fuzzers = {
  'flow': {
    'sources': files('../../daemon/symbolize/parser/flow.c', '../../daemon/symbolize/parser/instruction.c'),
    'flags': ['-runs=10000', '-max_len=256', '-len_control=10'],
  },
  'readers': {
    'sources': [profile_sources, files('../../util/gzip.c', '../../util/json_scanner.c', '../../util/protobuf.c')],
    'flags': ['-runs=600', '-max_len=4096', '-seed_inputs=' + ','.join(reader_seeds)],
  },
  'names': {'sources': names_sources, 'flags': ['-runs=8000', '-max_len=2048', '-len_control=20']},
  'source': {
    'sources': [cog_source_sources, files('../unit/cog/made_method.c')],
    'flags': ['-runs=5000', '-max_len=1024', '-seed_inputs=' + ','.join(source_seeds)],
  },
  'walker': {
    'sources': [names_sources, fixture_sources, files('../../cog/walker.c')],
    'flags': ['-runs=1500', '-max_len=128', '-len_control=0'],
  },
}
made_heap_sources = files('heap_damage.c', '../unit/graph/made_heap.c')
fuzzers += {
  'holders': {
    'sources': [graph_sources, made_heap_sources],
    'flags': ['-runs=500', '-max_len=120', '-len_control=0'],
  },
  'locks': {
    'sources': [lock_sources, made_heap_sources],
    'flags': ['-runs=500', '-max_len=120', '-len_control=0'],
  },
  'map': {
    'sources': [
      map_sources,
      files('check_frames.c', '../../cog/code.c', '../unit/cog/made_code.c', '../unit/cog/made_machine.c'),
    ],
    'flags': ['-runs=3000', '-max_len=128', '-len_control=10'],
  },
}
foreach name, fuzzer : fuzzers
  test(
    'fuzz-' + name,
    executable(
      'fuzz-' + name,
      'fuzz_' + name + '.c',
      fuzzer['sources'],
      c_args: ['-fsanitize=fuzzer', '-fno-sanitize-recover=all', '-DFIXTURES="@0@"'.format(fixture_folder)],
      link_args: '-fsanitize=fuzzer',
      dependencies: [cog_dep, zlib_dep],
    ),
    # libFuzzer's own status for a finding is 77, which meson takes for a skipped test.
    args: ['-seed=1', '-error_exitcode=1'] + fuzzer['flags'],
    depends: converted_seeds,
    suite: 'fuzz',
    timeout: 120,
  )
endforeach
