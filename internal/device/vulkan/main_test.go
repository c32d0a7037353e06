package vulkan_test

import (
	"testing"

	"github.com/axle/axle/internal/device/vulkan/vulkantest"
)

func TestMain(m *testing.M) {
	vulkantest.Strict()
	m.Run()
}

func TestStrict(t *testing.T) { vulkantest.Checked(t) }
