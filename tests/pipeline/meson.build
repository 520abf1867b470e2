# The engine's calls of these go to the tape (tape.h).
taped = ['cog_image_read', 'examine_task', 'sampler_name_kernel_address', 'sampler_new']
played = taped + [
  'code_feed_fd', 'code_feed_new', 'code_feed_read', 'kernel_check', 'sampler_add_vm', 'sampler_always_ring_for',
  'sampler_drain', 'sampler_fd', 'sampler_trace_switches', 'sampler_forget_pid', 'sampler_free_slot',
  'sampler_knows_pid', 'sampler_set_fp_table', 'sampler_slot_index', 'sampler_timer_program', 'spawner_start_parser',
  'timers_open',
]

executable('record-tape', 'record_tape.c', dependencies: record_dep, link_args: '-Wl,--wrap=' + ',--wrap='.join(taped))

if cmocka_dep.found()
  test(
    'pipeline',
    executable(
      'test_pipeline',
      'test_pipeline.c',
      'player.c',
      c_args: '-DTAPES="@0@"'.format(meson.current_source_dir() / 'tapes'),
      link_args: '-Wl,--wrap=' + ',--wrap='.join(played),
      dependencies: [record_dep, store_dep, cmocka_dep],
    ),
    suite: 'engine',
    timeout: 120,
  )
endif
