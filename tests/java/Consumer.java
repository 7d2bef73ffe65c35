import java.net.URI;
import software.amazon.awssdk.http.urlconnection.UrlConnectionHttpClient;
import software.amazon.awssdk.services.sqs.SqsClient;
import software.amazon.awssdk.services.sqs.model.Message;

/** A consumer that knows nothing of Trailbeam. It forwards each order, and leaves a bad one undeleted. */
public class Consumer {
    public static void main(String[] args) {
        String endpoint = args[0], orders = args[1], invoices = args[2];
        try (SqsClient sqs = SqsClient.builder()
                .endpointOverride(URI.create(endpoint))
                .httpClient(UrlConnectionHttpClient.create())
                .build()) {
            for (Message message : sqs.receiveMessage(r -> r.queueUrl(orders).maxNumberOfMessages(10)).messages()) {
                if (!message.body().equals("bad")) {
                    sqs.sendMessage(r -> r.queueUrl(invoices).messageBody(message.body()));
                    sqs.deleteMessage(r -> r.queueUrl(orders).receiptHandle(message.receiptHandle()));
                }
            }
            sqs.receiveMessage(r -> r.queueUrl(invoices)).messages().forEach(message -> {
                throw new IllegalStateException("no such customer");
            });
        } catch (IllegalStateException expected) {
            System.out.println(expected);
        }
    }
}
