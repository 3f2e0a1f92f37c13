using Test
@testset "devices" begin
    @test error("no device")
    error("no queue")
end
