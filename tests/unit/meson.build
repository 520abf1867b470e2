subdir('client')
subdir('profile')
subdir('store')
subdir('util')
