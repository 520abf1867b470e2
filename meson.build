project(
  'st-spy',
  'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu17', 'warning_level=2', 'werror=true', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  # Otherwise gcc inlines no public function of a library, not even into its own file.
  '-fno-semantic-interposition',
  '-DST_SPY_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow',
  '-Wstrict-prototypes',
  '-Wmissing-prototypes',
  '-Wvla',
  language: 'c',
)

# Includes are spelled from the root ("cog/walk.h"), so each one shows which folder it uses.
root_include = include_directories('.')

subdir('util')
subdir('cog')
subdir('bpf')
subdir('profile')
subdir('client')
subdir('daemon')
subdir('bench/export')
subdir('bench/steps')
subdir('bench/methods')
subdir('bench/machine_map')
subdir('packaging')
subdir('web')
subdir('examples')
subdir('tests')
