# A stand-in for nvcc: it compiles .cu files as C, against the toolkit tree that it lies in.
top=$(dirname "$0")/..
runtime=-lcudart
eval "set -- $NVCC_PREPEND_FLAGS \"\$@\" $NVCC_APPEND_FLAGS"
set -- "$@" --end
while word=$1 && shift && [ "$word" != --end ]; do
	case $word in
	-Xlinker) set -- "$@" "-Wl,$1" && shift ;;
	-Xlinker=*) set -- "$@" "-Wl,${word#*=}" ;;
	-Xcompiler) set -- "$@" "$1" && shift ;;
	-cudart) [ "$1" = none ] && runtime=; shift ;;
	-ccbin | -arch | -gencode) shift ;;
	-ccbin=* | -arch=* | -gencode=*) ;;
	*.cu) set -- "$@" -x c "$word" -x none ;;
	*) set -- "$@" "$word" ;;
	esac
done
exec cc -I"$top/include" "$@" -L"$top/lib64/stubs" -L"$top/lib64" $runtime
