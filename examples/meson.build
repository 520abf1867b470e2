if add_languages('cpp', native: false, required: false)
  subdir('plugin')
endif
