test(
  'recursion',
  executable('test_recursion', 'test_recursion.c', '../../../client/recursion.c', dependencies: [util_dep, cmocka_dep]),
  suite: 'client',
)
