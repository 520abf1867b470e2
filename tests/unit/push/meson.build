test('parts', executable('test_parts', 'test_parts.c', dependencies: [push_dep, cmocka_dep]), suite: 'push')
