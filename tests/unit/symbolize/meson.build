foreach name : ['gathered_details', 'sources']
  test(
    name,
    executable('test_' + name, 'test_' + name + '.c', dependencies: [given_sources_dep, record_dep, cmocka_dep]),
    suite: 'symbolize',
  )
endforeach

test('flow', executable('test_flow', 'test_flow.c', dependencies: [symbolize_dep, cmocka_dep]), suite: 'symbolize')
