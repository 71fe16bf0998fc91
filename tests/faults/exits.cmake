# cmake -DPROGRAM=exiting -P exits.cmake
function(check_exit how status printed)
  execute_process(COMMAND ${PROGRAM} ${how} TIMEOUT 60
    RESULT_VARIABLE found OUTPUT_VARIABLE text ERROR_VARIABLE text)
  if(NOT found STREQUAL status OR NOT text MATCHES "${printed}")
    message(SEND_ERROR "exiting ${how} ended with ${found}, and printed:\n${text}")
  endif()
endfunction()

foreach(how IN ITEMS return from_background from_child)
  check_exit(${how} 0 "^saved\n$")
endforeach()
foreach(how IN ITEMS from_main from_callback from_job from_thread)
  check_exit(${how} 0 "^saved\nsaved\n$")
endforeach()
check_exit(from_guest 0 "saved")
check_exit(failed 0 "failed: the disk is full")
check_exit(stuck 1 "gave up on 1 jobs.*exiting.cpp:[0-9]+ is still running")
