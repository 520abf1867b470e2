subdir('standin')

cmocka_dep = dependency('cmocka', required: false)
if cmocka_dep.found()
  subdir('unit')
endif
