subdir('util')
