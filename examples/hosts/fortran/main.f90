! Steps a saved cell three times over the columns of a grid, and prints its state.
!
!   host cell.rush
program host
  use, intrinsic :: iso_c_binding, only: c_float, c_ptr
  use rushlight
  implicit none

  integer, parameter :: width = 4, columns = 3
  real(c_float) :: x(width, columns), h(width, columns)
  character(4096) :: path
  type(c_ptr) :: cell, input, state, next
  integer :: i

  if (command_argument_count() /= 1) stop "usage: host FILE"
  call get_command_argument(1, path)
  cell = load(path)

  x = reshape([(0.1*i, i=1, size(x))], shape(x))
  h = 0
  input = tensor(x)
  state = tensor(h)
  do i = 1, 3
    next = forward(cell, [input, state])
    call free_value(state)
    state = next
  end do
  call copy_to(state, h)
  print '(f10.7)', h

  call free_value(input)
  call free_value(state)
  call free_module(cell)
end program
