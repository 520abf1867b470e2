subdir('profile')
subdir('store')
subdir('util')
