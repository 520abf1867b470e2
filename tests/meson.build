subdir('plugin')
subdir('standin')

cmocka_dep = dependency('cmocka', required: false)
subdir('pipeline')
subdir('replay')
subdir('fuzz')
if cmocka_dep.found()
  subdir('unit')
endif
