# The code under test is compiled again, with the coverage that guides the fuzzer.
if cc.get_id() == 'clang' and get_option('b_sanitize') != 'none'
  executable(
    'fuzz-readers',
    'fuzz_readers.c',
    profile_sources,
    files('../../util/gzip.c', '../../util/json_scanner.c', '../../util/protobuf.c'),
    c_args: '-fsanitize=fuzzer',
    link_args: '-fsanitize=fuzzer',
    dependencies: [util_dep, dependency('zlib')],
  )
endif
