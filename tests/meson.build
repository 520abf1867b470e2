subdir('fuzz')
subdir('standin')

cmocka_dep = dependency('cmocka', required: false)
subdir('replay')
if cmocka_dep.found()
  subdir('unit')
endif
