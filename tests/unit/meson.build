subdir('profile')
subdir('util')
