foreach name : ['raw']
  test(
    name,
    executable('test_' + name, 'test_' + name + '.c', dependencies: [profile_dep, cmocka_dep]),
    suite: 'profile',
  )
endforeach
