test(
  'kernel_check',
  executable('test_kernel_check', 'test_kernel_check.c', dependencies: [engine_dep, cmocka_dep]),
  suite: 'sample',
)
