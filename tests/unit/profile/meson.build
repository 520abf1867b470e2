foreach name : ['annotate', 'detail', 'filter', 'raw', 'show_details', 'timed_formats']
  test(
    name,
    executable(
      'test_' + name,
      'test_' + name + '.c',
      dependencies: [profile_dep, cmocka_dep, dependency('libcjson')],
    ),
    suite: 'profile',
  )
endforeach

# For the tests that open files in real viewers.
executable('write-profile', 'write_profile.c', dependencies: [profile_dep, cmocka_dep])
