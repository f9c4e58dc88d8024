! The part of rushlight/c_api.h that a simulation needs, for matrices of real(c_float).
! A Fortran array a(width, count) is the tensor of shape (count, width): the same memory, in the same order.
module rushlight
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env, only: error_unit
  implicit none
  private
  public :: load, tensor, forward, copy_to, free_value, free_module

  type, bind(c) :: dl_tensor
    type(c_ptr) :: data
    integer(c_int32_t) :: device_type = 1, device_id = 0  ! the CPU
    integer(c_int32_t) :: ndim = 2
    integer(c_int8_t) :: code = 2, bits = 32  ! float32
    integer(c_int16_t) :: lanes = 1
    type(c_ptr) :: shape
    type(c_ptr) :: strides = c_null_ptr
    integer(c_int64_t) :: byte_offset = 0
  end type

  interface
    type(c_ptr) function rushlight_load(path, device, model) bind(c)
      import
      character(kind=c_char), intent(in) :: path(*), device(*)
      type(c_ptr), intent(out) :: model
    end function

    type(c_ptr) function rushlight_tensor(source, made) bind(c)
      import
      type(dl_tensor), intent(in) :: source
      type(c_ptr), intent(out) :: made
    end function

    type(c_ptr) function rushlight_call(model, method, arguments, names, count, output) bind(c)
      import
      type(c_ptr), value :: model, method, names
      type(c_ptr), intent(in) :: arguments(*)
      integer(c_size_t), value :: count
      type(c_ptr), intent(out) :: output
    end function

    type(c_ptr) function rushlight_copy_to(source, destination) bind(c)
      import
      type(c_ptr), value :: source
      type(dl_tensor) :: destination
    end function

    type(c_ptr) function rushlight_error_message(error) bind(c)
      import
      type(c_ptr), value :: error
    end function

    subroutine free_value(handle) bind(c, name="rushlight_value_free")
      import
      type(c_ptr), value :: handle
    end subroutine

    subroutine free_module(model) bind(c, name="rushlight_module_free")
      import
      type(c_ptr), value :: model
    end subroutine

    integer(c_size_t) function strlen(text) bind(c)
      import
      type(c_ptr), value :: text
    end function
  end interface

contains

  subroutine check(error)
    type(c_ptr), intent(in) :: error
    type(c_ptr) :: text
    character(kind=c_char), pointer :: message(:)
    if (.not. c_associated(error)) return
    text = rushlight_error_message(error)
    call c_f_pointer(text, message, [strlen(text)])
    write (error_unit, '(*(a))') message
    stop 1
  end subroutine

  type(c_ptr) function load(path) result(model)
    character(*), intent(in) :: path
    call check(rushlight_load(trim(path)//c_null_char, "cpu"//c_null_char, model))
  end function

  type(c_ptr) function tensor(array) result(made)
    real(c_float), intent(in), contiguous, target :: array(:, :)
    integer(c_int64_t), target :: sizes(2)
    sizes = [size(array, 2), size(array, 1)]
    call check(rushlight_tensor(dl_tensor(data=c_loc(array), shape=c_loc(sizes)), made))
  end function

  type(c_ptr) function forward(model, arguments) result(output)
    type(c_ptr), intent(in) :: model, arguments(:)
    call check(rushlight_call(model, c_null_ptr, arguments, c_null_ptr, size(arguments, kind=c_size_t), output))
  end function

  subroutine copy_to(source, array)
    type(c_ptr), intent(in) :: source
    real(c_float), intent(inout), contiguous, target :: array(:, :)
    integer(c_int64_t), target :: sizes(2)
    sizes = [size(array, 2), size(array, 1)]
    call check(rushlight_copy_to(source, dl_tensor(data=c_loc(array), shape=c_loc(sizes))))
  end subroutine

end module
