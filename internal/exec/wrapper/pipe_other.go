//go:build !linux

package wrapper

func growPipe(int) {}
