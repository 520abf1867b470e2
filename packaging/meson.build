# What `meson install` adds to the two programs and the page.
datadir = get_option('datadir')
config_dir = get_option('prefix') / get_option('sysconfdir') / 'st-spy'
paths = {'bindir': get_option('prefix') / get_option('bindir'), 'config_dir': config_dir}

configure_file(input: 'st-spyd.service.in', output: 'st-spyd.service', configuration: paths,
               install_dir: 'lib/systemd/system')
install_data('st-spyd.conf', install_dir: datadir / 'st-spy')
meson.add_install_script('install-config', files('st-spyd.conf'), config_dir)

# Laid out as in the checkout, so that the manual's links hold.
install_data('../README.md', '../LICENSE', install_dir: datadir / 'doc/st-spy')
install_subdir('../docs', install_dir: datadir / 'doc/st-spy/docs', strip_directory: true)
install_subdir('examples', install_dir: datadir / 'doc/st-spy/packaging')

# zsh looks in site-functions under /usr/local, but Debian's keeps its packages' files apart.
zsh_folder = get_option('prefix') == '/usr' and import('fs').exists('/etc/debian_version') ? 'vendor-completions' : 'site-functions'
generated = []
foreach shell, place : {
  'bash': ['st-spyctl', 'bash-completion/completions'],
  'zsh': ['_st-spyctl', 'zsh' / zsh_folder],
  'fish': ['st-spyctl.fish', 'fish/vendor_completions.d'],
}
  generated += custom_target(shell + '-completions', output: place[0], command: [st_spyctl, 'completions', shell],
                             capture: true, install: true, install_dir: datadir / place[1])
endforeach

foreach page, program : {'st-spyctl.1': st_spyctl, 'st-spyd.8': st_spyd}
  generated += custom_target(page, input: 'man' / page + '.in', output: page,
                             command: [find_program('man/fill-in'), '@INPUT@', program, config_dir], capture: true,
                             install: true, install_dir: get_option('mandir') / 'man' + page[-1])
endforeach

alias_target('manual-and-completions', generated)
